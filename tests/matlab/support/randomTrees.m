function [trees, folded] = randomTrees(count, fold, depth)
    % RANDOMTREES Trees of one random form, and what FOLD makes of each leaf's cell of host arrays.
    %   The caller seeds rand. With no FOLD, leaves can be sparse too.

    [trees, kind] = deal(cell(1, count), randi(4 + 4 * (depth > 0)));
    extents = randi([0 3], 1, 2 + (rand < 0.2));
    extents = extents + (extents == 0 & rand < 0.7);
    if kind <= 3
        [trees, folded] = randomArrays(count, fold, extents);
        return
    elseif kind == 4
        folded = char('a' + randi(25, extents));
        trees(:) = {folded};
        return
    end

    names = {'w', 'bias', 'Z9', 'a_b'};
    names = names(randperm(4, randi(4)));
    sizes = {extents, [numel(names), 1], [numel(names), min(extents(1:2), 2)], [1, numel(names)]};
    cells = repmat({cell(sizes{kind - 4})}, 1, count + 1);
    for item = 1:numel(cells{1})
        [children, cells{end}{item}] = randomTrees(count, fold, depth - 1);
        for k = 1:count
            cells{k}{item} = children{k};
        end
    end
    toStruct = @(items) cell2struct(items, names, 1);
    toMap = @(items) containers.Map(strcat(names, '.x'), items, 'UniformValues', false);
    makers = {@(items) items, toStruct, toStruct, toMap};
    cells = cellfun(makers{kind - 4}, cells, 'UniformOutput', false);
    [trees, folded] = deal(cells(1:count), cells{end});
end

function [arrays, folded] = randomArrays(count, fold, extents)
    classes = {'double', 'single', 'int8', 'uint16', 'int32', 'uint64'};
    name = classes{randi(numel(classes))};
    arrays = arrayfun(@(~) cast(200 * rand(extents) - 50, name), 1:count, 'UniformOutput', false);
    if isempty(fold) && rand < 0.3
        variants = {@(A) A > 9, @(A) complex(single(A), 1), @(A) sparse(double(A(:, :) > 9) * pi)};
        arrays = cellfun(variants{randi(3)}, arrays, 'UniformOutput', false);
    end
    folded = arrays{1};
    if ~isempty(fold)
        folded = fold(arrays);
    end
    if rand < 0.6
        [arrays, folded] = deal(cellfun(@place, arrays, 'UniformOutput', false), place(folded));
    end
end
