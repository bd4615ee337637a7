function closeQueue(varargin)
    % CLOSEQUEUE Tell a queue's takers that no more values will come.
    %   gpuferry.closeQueue(QUEUE) makes further puts fail. What was put can still be taken, and
    %   then takers get gpuferry:closed. Closing it again does nothing. With several producers,
    %   close it once all have finished.
    %
    %   gpuferry.closeQueue(QUEUE, OPTION, VALUE, ...) takes these options:
    %     'Timeout'   Seconds, or a duration, to wait for a queue of that name. Default: 0.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   Example:
    %     frames = gpuferry.newQueue;
    %     gpuferry.closeQueue(frames);
    %     [~, ok] = gpuferry.take(frames);  % false
    %     gpuferry.release(frames);
    %
    %   See also gpuferry.newQueue, gpuferry.take, gpuferry.release.

    gpuferry.internal.call('closeQueue', varargin{:});
end
